/* Tests the choice of a NIC, on a topology that hwloc reads from XML. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "transport/ofi/nic/locality.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

static void open_object(FILE *xml, const char *type, int index, unsigned cores)
{
    fprintf(xml,
            "<object type=\"%s\" os_index=\"%d\" cpuset=\"0x%x\" complete_cpuset=\"0x%x\" "
            "nodeset=\"0x%x\" complete_nodeset=\"0x%x\">\n",
            type, index, cores, cores, cores, cores);
}

static void add_bridge(FILE *xml, int bus, int devices)
{
    fprintf(xml,
            "<object type=\"Bridge\" bridge_type=\"0-1\" depth=\"0\" "
            "bridge_pci=\"0000:[%02x-%02x]\">\n",
            bus, bus);
    for (int i = 0; i < devices; i++)
        fprintf(xml,
                "<object type=\"PCIDev\" pci_busid=\"0000:%02x:%02x.0\" pci_type=\"0200 "
                "[0001:0001] [0000:0000] 00\"/>\n",
                bus, i);
    fputs("</object>\n", xml);
}

/* The machine has two packages. Each has a bridge with two devices, and two bridges with one. */
static void describe_machine(void)
{
    char path[32];
    FILE *xml = fdopen(memfd_create("machine", 0), "w");
    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<topology version=\"2.0\">\n", xml);
    open_object(xml, "Machine", 0, 3);
    for (int package = 0; package < 2; package++) {
        open_object(xml, "Package", package, 1U << package);
        open_object(xml, "NUMANode", package, 1U << package);
        fputs("</object>\n", xml);
        open_object(xml, "PU", package, 1U << package);
        fputs("</object>\n", xml);
        for (int bridge = 0; bridge < 3; bridge++)
            add_bridge(xml, 0x10 * (package + 1) + bridge, bridge ? 1 : 2);
        fputs("</object>\n", xml);
    }
    fputs("</object>\n</topology>\n", xml);
    fflush(xml);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fileno(xml));
    setenv("HWLOC_XMLFILE", path, 1);
}

TEST(the_nearest_nic_is_chosen_and_equal_ones_are_taken_in_turn)
{
#ifndef MG_WITH_HWLOC
    skip();
#endif
    static const char nics[][MG_PCI_BYTES] = {"0000:11:00.0", "0000:10:01.0", "0000:21:00.0",
                                              "0000:20:01.0"};
    describe_machine();
    for (int rank = 0; rank < 4; rank++) {
        assert_int_equal(mg_nearest_nic("0000:10:00.0", 4, nics, rank), 1);
        assert_int_equal(mg_nearest_nic("0000:20:00.0", 4, nics, rank), 3);
        assert_int_equal(mg_nearest_nic("0000:22:00.0", 4, nics, rank), 2 + rank % 2);
        assert_int_equal(mg_nearest_nic("0000:77:00.0", 4, nics, rank), rank);
    }
}

TEST(an_adapters_address_comes_from_sysfs)
{
    char folder[] = "/tmp/mpix-gpu-XXXXXX", bus_id[MG_PCI_BYTES] = "";
    assert_non_null(mkdtemp(folder));
    assert_false(chdir(folder) || mkdir("0000:3b:00.1", S_IRWXU) || mkdir("mlx5_1", S_IRWXU) ||
                 symlink("../0000:3b:00.1", "mlx5_1/device"));
    mg_adapter_bus_id(folder, "mlx5_0", bus_id);
    assert_string_equal(bus_id, "");
    mg_adapter_bus_id(folder, "mlx5_1", bus_id);
    assert_string_equal(bus_id, "0000:3b:00.1");
    assert_false(unlink("mlx5_1/device") || rmdir("mlx5_1") || rmdir("0000:3b:00.1") ||
                 rmdir(folder));
}

TEST(the_launcher_says_how_many_may_share_it)
{
    clearenv();
    assert_int_equal(mg_launched_ranks(), 0);
    setenv("SLURM_STEP_TASKS_PER_NODE", "4(x20),8,2", 1);
    assert_int_equal(mg_launched_ranks(), 8);
    setenv("PALS_LOCAL_SIZE", "6", 1);
    assert_int_equal(mg_launched_ranks(), 6);
}

int main(void)
{
    const struct CMUnitTest cases[] = {
        cmocka_unit_test(the_nearest_nic_is_chosen_and_equal_ones_are_taken_in_turn),
        cmocka_unit_test(an_adapters_address_comes_from_sysfs),
        cmocka_unit_test(the_launcher_says_how_many_may_share_it)};
    cmocka_set_message_output(CM_OUTPUT_TAP);
    return cmocka_run_group_tests(cases, NULL, NULL);
}
