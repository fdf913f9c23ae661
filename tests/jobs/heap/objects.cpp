// C++ with a known heap. The tests find a line by the label in its comment.
#include <map>
#include <memory>
#include <new>
#include <pthread.h>
#include <string>
#include <vector>

static void *volatile kept;
static volatile std::size_t too_much = std::size_t(1) << 62;

namespace shop
{

struct alignas(128) Wide {
    char bytes[768];
};

struct Error {
    char bytes[7000];
};

template <typename T> struct Shelf {
    std::vector<T> items;

    __attribute__((noinline)) void stock(std::size_t count)
    {
        items.reserve(count); // @reserve
        kept = items.data();
    }

    __attribute__((noinline)) bool operator<(const std::map<int, T> &other) const
    {
        std::string text(705 + other.size(), 'x'); // @string
        kept = text.data();
        return true;
    }
};

} // namespace shop

static int unwound;

struct Guard {
    ~Guard()
    {
        unwound++;
    }
};

int main()
{
    delete static_cast<int *>(kept = new int);                         // @new
    delete[] static_cast<char *>(kept = new (std::nothrow) char[702]); // @nothrow
    delete static_cast<shop::Wide *>(kept = new shop::Wide);           // @aligned
    shop::Shelf<int> shelf;
    shelf.stock(176); // @stock
    kept = shelf < std::map<int, int>() ? &shelf : nullptr;
    auto lambda = []() __attribute__((noinline))
    {
        kept = std::make_unique<char[]>(707).get(); // @lambda
    };
    lambda();
    try {
        Guard guard;
        throw shop::Error(); // @throw
    } catch (const shop::Error &) {
    }
    try {
        Guard guard;
        kept = new char[too_much]; // @bad_alloc
    } catch (const std::bad_alloc &) {
    }
    pthread_t thread;
    pthread_create(
        &thread, nullptr,
        [](void *) -> void * {
            Guard guard;
            pthread_exit(nullptr);
        },
        nullptr);
    pthread_join(thread, nullptr);
    return unwound == 3 ? 0 : 1;
}
