/* Preloaded into every process of a recorded build. A process that was started as "nvcc" becomes the
 * launcher before its main function runs, however the build spelled the path. Others are left alone.
 *
 * No header is included and no library linked, so the result loads under any version of glibc. */

char *getenv(const char *name);
char *strrchr(const char *text, int letter);
int strcmp(const char *left, const char *right);
int execv(const char *path, char *const arguments[]);
unsigned long getauxval(unsigned long type);

enum { AT_EXECFN = 31 };

__attribute__((constructor)) static void divert_nvcc(int count, char **arguments) {
    char *launcher = getenv("CUSPECT_LAUNCHER");
    char *program = (char *)getauxval(AT_EXECFN);
    if (!launcher || !program) return;
    char *slash = strrchr(program, '/');
    if (strcmp(slash ? slash + 1 : program, "nvcc") != 0) return;

    /* A script's own arguments follow its interpreter, perhaps one option, and its path. */
    int first = 1;
    for (int index = 1; index < count && index <= 2; index++)
        if (strcmp(arguments[index], program) == 0) first = index + 1;

    char *diverted[count + 3];
    int length = 0;
    diverted[length++] = launcher;
    diverted[length++] = program;
    while (first < count) diverted[length++] = arguments[first++];
    diverted[length] = 0;
    execv(launcher, diverted);
}
