/* How the link between two GPUs is found: from a stand-in for NVML, and from one for sysfs. */
#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#include "backend/link.h"
#include "nvml/nvml.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

TEST(nvidias_gpus_have_nvlink_only_where_nvml_says_so)
{
    nvml_linked_gpus = 1 << 0 | 1 << 1;
    assert_int_equal(mg_nvidia_find_link("0", "1"), MG_LINK_NVLINK);
    assert_int_equal(mg_nvidia_find_link("1", "0"), MG_LINK_NVLINK);
    assert_int_equal(mg_nvidia_find_link("1", "2"), MG_LINK_PCIE);
    assert_int_equal(mg_nvidia_find_link("0", "hidden"), MG_LINK_UNKNOWN);
}

static void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");
    assert_true(file && fputs(text, file) >= 0 && !fclose(file));
}

/* The hive is null for a GPU that has no xGMI. */
static void add_amd_gpu(const char *pci, const char *hive)
{
    assert_false(mkdir(pci, S_IRWXU) || chdir(pci));
    write_file("vendor", "0x1002\n");
    if (hive) {
        assert_false(mkdir("xgmi_hive_info", S_IRWXU));
        write_file("xgmi_hive_info/xgmi_hive_id", hive);
    }
    assert_false(chdir(".."));
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

TEST(amds_gpus_have_xgmi_only_within_a_hive)
{
    char devices[] = "/tmp/mpix-gpu-links-XXXXXX";
    assert_true(mkdtemp(devices) && !chdir(devices));
    add_amd_gpu("a", "12345678901234567890\n");
    add_amd_gpu("b", "12345678901234567890\n");
    add_amd_gpu("c", "12345678901234567891\n");
    add_amd_gpu("d", NULL);
    add_amd_gpu("e", "0\n");
    assert_int_equal(mg_amd_find_link(devices, "a", "b"), MG_LINK_XGMI);
    assert_int_equal(mg_amd_find_link(devices, "a", "c"), MG_LINK_PCIE);
    assert_int_equal(mg_amd_find_link(devices, "a", "d"), MG_LINK_PCIE);
    assert_int_equal(mg_amd_find_link(devices, "d", "e"), MG_LINK_PCIE);
    assert_int_equal(mg_amd_find_link(devices, "a", "hidden"), MG_LINK_UNKNOWN);
    assert_false(nftw(devices, remove_entry, 4, FTW_DEPTH));
}

int main(void)
{
    const struct CMUnitTest cases[] = {
        cmocka_unit_test(nvidias_gpus_have_nvlink_only_where_nvml_says_so),
        cmocka_unit_test(amds_gpus_have_xgmi_only_within_a_hive)};
    cmocka_set_message_output(CM_OUTPUT_TAP);
    return cmocka_run_group_tests(cases, NULL, NULL);
}
