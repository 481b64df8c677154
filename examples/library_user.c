/* Uses library.c, and knows nothing of Tacho. */
#include "library.h"

#include <stdio.h>

int main(void)
{
    printf("%zu words\n", words_count("to be or not to be") + words_count(""));
    return 0;
}
