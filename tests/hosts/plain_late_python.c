/* Loads a libpython once it has read a byte, and runs it with the other arguments.
 *
 *     plain_late_python LIBRARY ARGUMENT...
 */
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    char byte;
    if (argc < 2 || write(STDOUT_FILENO, "\n", 1) != 1 || read(STDIN_FILENO, &byte, 1) != 1)
        return 2;
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
    int (*python_main)(int, char **) = library ? dlsym(library, "Py_BytesMain") : NULL;
    if (!python_main) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    return python_main(argc - 1, argv + 1);
}
