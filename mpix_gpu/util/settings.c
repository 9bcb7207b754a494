#include "util/settings.h"

#include <ctype.h>
#include <locale.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "util/spelling.h"

enum kind { CHOICE, SWITCH, COUNT, SECONDS, TEXT };

typedef struct setting {
    const char *variable, *key; /* either may be null */
    size_t field;
    enum kind kind;
    int most;            /* the upper limit of a number */
    const char *choices; /* in the order of their enum */
    const char *initial, *meaning;
} setting;

#define FIELD(name) offsetof(mg_settings, name)

static const setting table[] = {
    {"MPIX_GPU_TRANSPORT", NULL, FIELD(transport), CHOICE, 0, "auto, dwq, proxy", "auto",
     "the path between different ranks"},
    {"MPIX_GPU_TIMEOUT", "timeout", FIELD(timeout), SECONDS, 1000000000, NULL, "0",
     "seconds that an operation may wait for a peer; 0 is for ever"},
    {"MPIX_GPU_STALL", "stall", FIELD(stall), SECONDS, 1000000000, NULL, "60",
     "seconds after which a wait is reported; 0 is never"},
    {"MPIX_GPU_LOG", NULL, FIELD(log), CHOICE, 0, "warn, info, debug", "warn",
     "what goes to standard error"},
    {"MPIX_GPU_CHECK", "check", FIELD(check), SWITCH, 0, NULL, "0",
     "1 looks for early ready sends, freed buffers, collectives out of order, and leftovers"},
    {"MPIX_GPU_STATS", "stats", FIELD(stats), SWITCH, 0, NULL, "0",
     "1 prints each peer's messages, bytes, path and wait time when a queue ends"},
    {NULL, "name", FIELD(name), TEXT, 0, NULL, "", NULL},
    {"MPIX_GPU_WAIT", "wait", FIELD(wait), CHOICE, 0, "auto, spin, stream", "auto",
     "whether a kernel or the stream waits for persistent requests"},
    {"MPIX_GPU_IPC", "ipc", FIELD(ipc), SWITCH, 0, NULL, "on",
     "off sends GPU messages through shared host memory"},
    {"MPIX_GPU_PUSH_ONLY", "push_only", FIELD(push_only), CHOICE, 0, "auto, off, on", "auto",
     "whether a node's GPUs never read each other's memory; auto is on over PCIe"},
    {"MPIX_GPU_COPY_ENGINE", "copy_engine", FIELD(copy_engine), COUNT, 2000000000, NULL, "0",
     "bytes from which copy engines move a message within a node; 0 is never"},
    {"MPIX_GPU_BLOCKS", "blocks", FIELD(blocks), COUNT, 128, NULL, "0",
     "most blocks that move one operation's data; 0 chooses"},
    {"MPIX_GPU_THREADS", "threads", FIELD(threads), COUNT, 512, NULL, "0",
     "most threads in such a block; 0 chooses"},
    {"MPIX_GPU_MAX_PEERS", "max_peers", FIELD(max_peers), COUNT, 1000000000, NULL, "64",
     "most peers that a rank reaches through the network"},
    {"MPIX_GPU_MAX_MAPPINGS", "max_mappings", FIELD(max_mappings), COUNT, 1000000000, NULL, "4096",
     "most of its peers' allocations that a queue maps; more are staged"},
    {"MPIX_GPU_MAX_LENT", "max_lent", FIELD(max_lent), COUNT, 1000000000, NULL, "1024",
     "most MiB of allocations that peers keep mapped for large transfers; 0 stages all"},
    {"MPIX_GPU_PROVIDER", "provider", FIELD(provider), TEXT, 0, NULL, "",
     "libfabric's provider, such as cxi or tcp; empty chooses"},
    {"MPIX_GPU_NIC", "nic", FIELD(nic), TEXT, 0, NULL, "",
     "its domain, such as cxi0 or eth0, or a list of them by local rank; empty chooses"},
    {"MPIX_GPU_SLOTS", NULL, FIELD(slots), COUNT, 1000000, NULL, "0",
     "most of the NIC's trigger slots that a process uses; 0 chooses"},
    {"MPIX_GPU_HMEM", "hmem", FIELD(hmem), CHOICE, 0, "auto, off, on", "auto",
     "whether the NIC reads and writes GPU memory"},
    {"MPIX_GPU_ZERO_COPY", "zero_copy", FIELD(zero_copy), SWITCH, 0, NULL, "on",
     "off keeps the NIC away from the program's buffers"},
    {"MPIX_GPU_ORDERED", "ordered", FIELD(ordered), CHOICE, 0, "auto, off, on", "auto",
     "whether a signal leaves with its data; auto needs the self-test's proof"},
    {"MPIX_GPU_LIBFABRIC", NULL, FIELD(libfabric), TEXT, 0, NULL, "",
     "the libfabric to load; empty chooses"},
    {"MPIX_GPU_WRAP", "wrap", FIELD(wrap), SWITCH, 0, NULL, "0",
     "for tests: 1 starts the counters just below their wrap"},
    {"MPIX_GPU_UNMAPPABLE", "unmappable", FIELD(unmappable), COUNT, 1000000000, NULL, "0",
     "for tests: a rank whose GPU memory this one fails to map; 0 is none"},
    {"MPIX_GPU_UNREACHABLE", "unreachable", FIELD(unreachable), COUNT, 1000000000, NULL, "0",
     "for tests: a rank to which this one's test of the link is lost; 0 is none"},
    {"MPIX_GPU_LINK", "link", FIELD(simulated_link), CHOICE, 0, "none, nvlink, xgmi, pcie, unknown",
     "none", "for tests: as if each rank had its own GPU, with this link to the others"},
};

enum { SETTINGS = sizeof table / sizeof *table, NAME_BYTES = 64 };

static bool parse_choice(const char *choices, const char *text, int *value)
{
    for (int index = 0; *choices; index++) {
        const size_t length = strcspn(choices, ",");
        if (strlen(text) == length && !strncasecmp(text, choices, length)) {
            *value = index;
            return true;
        }
        choices += length + strspn(choices + length, ", ");
    }
    return false;
}

static bool parse_number(const char *text, int most, double *value)
{
    /* The program's locale may have a decimal comma. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (!plain)
        return false;
    char *end;
    *value = strtod_l(text, &end, plain);
    freelocale(plain);
    return end != text && !*end && *value >= 0 && *value <= most;
}

static bool parse(const setting *entry, const char *text, mg_settings *settings)
{
    void *field = (char *)settings + entry->field;
    double number;
    if (entry->kind == CHOICE)
        return parse_choice(entry->choices, text, field);
    if (entry->kind == SWITCH) {
        const bool known = parse_choice("0, 1, off, on, no, yes, false, true", text, field);
        *(int *)field %= 2;
        return known;
    }
    if (entry->kind == TEXT)
        return snprintf(field, MG_TEXT_BYTES, "%s", text) < MG_TEXT_BYTES;
    if (!parse_number(text, entry->most, &number))
        return false;
    if (entry->kind == SECONDS) {
        *(double *)field = number;
        return true;
    }
    *(int *)field = (int)number;
    return (int)number == number;
}

/* Blank text leaves the setting as it is. */
static int apply(const setting *entry, const char *name, const char *text, int error_class,
                 mg_settings *settings)
{
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    char value[MG_TEXT_BYTES];
    snprintf(value, sizeof value, "%.*s", (int)length, text);
    if (!length || (length < sizeof value && parse(entry, value, settings)))
        return MPI_SUCCESS;
    if (entry->kind == TEXT)
        return MG_FAIL(error_class, "%s has %zu characters, but may have at most %d", name, length,
                       MG_TEXT_BYTES - 1);
    if (entry->kind == CHOICE || entry->kind == SWITCH)
        return MG_FAIL(error_class, "%s is \"%.63s\", but must be one of: %s", name, value,
                       entry->choices ? entry->choices : "0, 1, off, on");
    return MG_FAIL(error_class, "%s is \"%.63s\", but must be %s from 0 to %d", name, value,
                   entry->kind == COUNT ? "a whole number" : "a number of seconds, such as 2.5,",
                   entry->most);
}

static int apply_info(const setting *entry, MPI_Info info, mg_settings *settings)
{
    char text[MPI_MAX_INFO_VAL + 1], name[NAME_BYTES];
    int found = 0;
    MPI_Info_get(info, entry->key, MPI_MAX_INFO_VAL, text, &found);
    snprintf(name, sizeof name, "the info key %s", entry->key);
    return found ? apply(entry, name, text, MPI_ERR_INFO_VALUE, settings) : MPI_SUCCESS;
}

int mg_settings_read(MPI_Info info, mg_settings *settings)
{
    for (const setting *entry = table; entry < table + SETTINGS; entry++) {
        parse(entry, entry->initial, settings);
        const char *text = entry->variable ? getenv(entry->variable) : NULL;
        if (text)
            MG_TRY(apply(entry, entry->variable, text, MPI_ERR_ARG, settings));
        if (entry->key && info != MPI_INFO_NULL)
            MG_TRY(apply_info(entry, info, settings));
    }
    return MPI_SUCCESS;
}

void mg_settings_check_spelling(MPI_Info info)
{
    static atomic_flag has_seen_environment = ATOMIC_FLAG_INIT;
    const char *variables[SETTINGS + 1] = {0}, *keys[SETTINGS + 1] = {0};
    for (size_t i = 0, variable = 0, key = 0; i < SETTINGS; i++) {
        if (table[i].variable)
            variables[variable++] = table[i].variable;
        if (table[i].key)
            keys[key++] = table[i].key;
    }
    if (!atomic_flag_test_and_set(&has_seen_environment))
        mg_spelling_check_environment("MPIX_GPU_", variables);
    int count = 0;
    if (info != MPI_INFO_NULL)
        MPI_Info_get_nkeys(info, &count);
    for (int i = 0; i < count; i++) {
        char key[MPI_MAX_INFO_KEY + 1];
        MPI_Info_get_nthkey(info, i, key);
        mg_spelling_check("info key", key, "mpix_gpu_", keys);
    }
}

void mg_settings_print(FILE *to)
{
    for (const setting *entry = table; entry < table + SETTINGS; entry++) {
        if (!entry->variable)
            continue;
        const char *text = getenv(entry->variable);
        fprintf(to, "  %-21s = %-6s %s%s%s%s\n", entry->variable,
                text && *text ? text : entry->initial, entry->meaning, entry->choices ? " (" : "",
                entry->choices ? entry->choices : "", entry->choices ? ")" : "");
    }
}
