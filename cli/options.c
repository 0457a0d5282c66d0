/* The command line. */
#include "cli/cli.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "usage: nz run PROGRAM [NAME=FILE]... [options]    run a .nz, .pdmodel or .json program\n"
    "       nz eval 'TEXT' [NAME=FILE]... [options]    run program text\n"
    "       nz translate PROGRAM [-o OUT.nz]           write a program as text\n"
    "       nz info FILE                               describe a tensor or a program\n"
    "       nz ops [--json | --markdown]               list the ops\n"
    "\n"
    "options of run and eval:\n"
    "  -o FILE, -o NAME=FILE  write outputs; without -o, print a summary\n"
    "  --params FILE          weights, if they are not beside the program\n"
    "  --dtype T              dtype for values read from text files\n"
    "  --read NAME:KEY=VALUE  columns=N for a .bin file; name=TENSOR for a .safetensors file\n"
    "  --device cpu           where to run\n"
    "  --threads N            default: the cores that the process may use\n"
    "  --gc NAME              auto, immediate, event, no-event or off: when buffers are released\n"
    "  --streams 2            with event or no-event, build neighbour maps on a second stream\n"
    "  --no-fuse              run each op as written\n"
    "  --no-in-place          give each result new memory\n"
    "  --repeat N             run N times on the same inputs\n"
    "  --profile              print the time of each op\n"
    "  --max-memory SIZE      refuse to go past it, as in 512M or 2G\n"
    "  --json                 print outputs, times and memory as one JSON object\n"
    "\n"
    "examples:\n"
    "  nz eval 'a @ x' a=graph.mtx x=features.npy -o y.npy\n"
    "  nz run backbone.pdmodel features=features.npy sites=sites.npy -o map.npy\n";

/* The letter that getopt gives a word that is not an option. */
enum { OPERAND = 1 };

static const struct option options[] = {{"output", required_argument, NULL, 'o'},
                                        {"params", required_argument, NULL, 'P'},
                                        {"dtype", required_argument, NULL, 'T'},
                                        {"read", required_argument, NULL, 'R'},
                                        {"device", required_argument, NULL, 'D'},
                                        {"threads", required_argument, NULL, 'N'},
                                        {"gc", required_argument, NULL, 'G'},
                                        {"streams", required_argument, NULL, 'S'},
                                        {"no-fuse", no_argument, NULL, 'F'},
                                        {"no-in-place", no_argument, NULL, 'I'},
                                        {"repeat", required_argument, NULL, 'E'},
                                        {"profile", no_argument, NULL, 'L'},
                                        {"max-memory", required_argument, NULL, 'X'},
                                        {"json", no_argument, NULL, 'J'},
                                        {"markdown", no_argument, NULL, 'M'},
                                        {"help", no_argument, NULL, 'h'},
                                        {0}};

_Noreturn void show_help(void)
{
    fputs(help, stdout);
    exit(EXIT_SUCCESS);
}

int64_t parse_count(const char *what, const char *text, int64_t most)
{
    char *end;
    errno = 0;
    int64_t count = strtoll(text, &end, 10);
    if (errno || *end || count < 1 || count > most)
        fail_usage("%s must be a number from 1 to %" PRId64 ", not '%s'", what, most, text);
    return count;
}

bool has_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

static int64_t parse_size(const char *text)
{
    static const char units[] = "kKmMgGtT";
    char *end;
    double bytes = strtod(text, &end);
    const char *unit = *end ? strchr(units, *end) : NULL;
    if (unit) {
        bytes *= (double)(INT64_C(1024) << 10 * ((unit - units) / 2));
        end += end[1] == 'i' ? 2 : 1;
    }
    if (!(bytes >= 1 && bytes < 0x1p62) || (*end && strcasecmp(end, "B") != 0))
        fail_usage("--max-memory takes a size such as 512M or 2G, not '%s'", text);
    return (int64_t)bytes;
}

static nz_gc parse_collector(const char *text)
{
    static const char *const names[] = {[NZ_GC_AUTO] = "auto",
                                        [NZ_GC_IMMEDIATE] = "immediate",
                                        [NZ_GC_OFF] = "off",
                                        [NZ_GC_EVENT] = "event",
                                        [NZ_GC_NO_EVENT] = "no-event"};
    for (size_t gc = 0; gc < sizeof names / sizeof *names; gc++)
        if (strcmp(text, names[gc]) == 0)
            return gc;
    fail_usage("--gc takes auto, immediate, event, no-event or off, not '%s'", text);
}

static void take_option(arguments *args, int letter, char *value)
{
    switch (letter) {
    case OPERAND:
        args->operands.items[args->operands.count++] = value;
        break;
    case 'o':
        args->outputs.items[args->outputs.count++] = value;
        break;
    case 'R':
        args->reads.items[args->reads.count++] = value;
        break;
    case 'P':
        args->load.params_path = value;
        break;
    case 'T':
        args->dtype = nz_dtype_from_name(value);
        if (args->dtype == NZ_ANY_DTYPE)
            fail_usage("--dtype takes a dtype such as bool, int32, float32 or complex128, not '%s'",
                       value);
        break;
    case 'D':
        args->context.device = value;
        break;
    case 'N':
        args->context.threads = (int)parse_count("--threads", value, NZ_MAX_THREADS);
        break;
    case 'G':
        args->context.gc = parse_collector(value);
        break;
    case 'S':
        args->context.streams = (int)parse_count("--streams", value, 2);
        break;
    case 'X':
        args->context.max_memory = parse_size(value);
        break;
    case 'E':
        args->repeat = (int)parse_count("--repeat", value, 100000000);
        break;
    default:
        args->load.no_fuse |= letter == 'F';
        args->load.no_in_place |= letter == 'I';
        args->profile |= letter == 'L';
        args->json |= letter == 'J';
        args->markdown |= letter == 'M';
    }
}

/* Program text may start with a minus sign, which getopt would take for an option. */
static bool starts_with_text(int argc, char **argv)
{
    return argc > 1 && strcmp(argv[0], "eval") == 0 && strncmp(argv[1], "--", 2) != 0 &&
           strcmp(argv[1], "-o") != 0 && strcmp(argv[1], "-h") != 0;
}

static void check_option(const char *command, const char *allowed, int letter, const char *word)
{
    if (letter == 'h')
        show_help();
    if (letter == ':')
        fail_usage("%s needs a value", word);
    if (letter == '?')
        fail_usage("there is no option %s", word);
    if (letter != OPERAND && !strchr(allowed, letter))
        fail_usage("%s does not take %s", command, word);
}

arguments parse_arguments(int argc, char **argv, const char *allowed)
{
    arguments args = {.operands.items = allocate(argc, sizeof(char *)),
                      .outputs.items = allocate(argc, sizeof(char *)),
                      .reads.items = allocate(argc, sizeof(char *)),
                      .repeat = 1};
    if (starts_with_text(argc, argv))
        take_option(&args, OPERAND, argv[optind++]);
    for (int at = optind, letter; (letter = getopt_long(argc, argv, "-:o:h", options, NULL)) != -1;
         at = optind) {
        check_option(argv[0], allowed, letter, argv[at]);
        take_option(&args, letter, optarg);
    }
    while (optind < argc)
        take_option(&args, OPERAND, argv[optind++]);
    return args;
}

void free_arguments(arguments *args)
{
    free(args->operands.items);
    free(args->outputs.items);
    free(args->reads.items);
}
