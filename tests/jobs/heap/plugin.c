/* Two libraries whose calls are at the same address, but on other lines and in frames of other sizes. */
#include <stdlib.h>

#ifndef VERSION
#define VERSION 1
#endif

void run(void);

void run(void)
{
    volatile char room[VERSION * 1000];
    room[0] = 0;
#if VERSION == 1
    free(malloc(601)); /* @plugin1 */
#else
    free(malloc(602)); /* @plugin2 */
#endif
    room[0]++;
}
