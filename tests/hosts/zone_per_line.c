/* Records one zone for each line, and sleeps where no wrapper sees it. */
#include <stdio.h>
#include <tacho.h>

int main(void)
{
    do {
        TACHO_ZONE("line");
        puts("done");
        (void)fflush(stdout);
    } while (getchar() != EOF);
    return 0;
}
