// The limit for reading JSON: simdjson checks a whole file, and its tree is thrown away.
#include <simdjson.h>

int main(int argc, char **argv)
{
    simdjson::dom::parser parser;
    return argc != 2 || parser.load(argv[1]).error() != simdjson::SUCCESS;
}
