// The limit for reading JSON: simdjson reads and checks a whole file. It is timed the second time, when it has its
// buffers, since the first goes mostly on page faults. The seconds go to the file `seconds`.
#include <chrono>
#include <fstream>

#include <simdjson.h>

int main(int argc, char **argv)
{
    simdjson::dom::parser parser;
    if (argc != 2 || parser.load(argv[1]).error())
        return 1;
    auto start = std::chrono::steady_clock::now();
    bool failed = parser.load(argv[1]).error();
    std::ofstream("seconds") << std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    return failed;
}
