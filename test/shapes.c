/* What datatypes are compiled to, seen from inside. One process. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "core/datatype/locate.h"

static char origin[1];

static mg_span span_of(MPI_Datatype type, MPI_Count count)
{
    mg_span span;
    assert_int_equal(mg_datatype_span(origin, count, type, &span), MPI_SUCCESS);
    return span;
}

static int strided_levels(const mg_span *span)
{
    int levels = 0;
    for (const mg_layout *shape = mg_span_layout(span); shape;
         shape = mg_layout_item(shape, shape->item)) {
        assert_int_equal(shape->kind, MG_LAYOUT_STRIDED);
        levels++;
    }
    return levels;
}

static void a_face_becomes_two_strides_and_is_cached(void **state)
{
    (void)state;
    MPI_Datatype face;
    MPI_Type_create_subarray(3, (int[]){258, 258, 258}, (int[]){256, 256, 1}, (int[]){1, 1, 1},
                             MPI_ORDER_C, MPI_DOUBLE, &face);
    const mg_span span = span_of(face, 1);
    assert_int_equal(strided_levels(&span), 2);
    assert_in_range(span.layout_table->bytes, 1, 256);
    assert_ptr_equal(span_of(face, 3).layout_table, span.layout_table);
    mg_layout_table_hold(span.layout_table);
    MPI_Type_free(&face);
    assert_int_equal(span.layout_table->holders, 1);
    mg_layout_table_drop(span.layout_table);
}

static void a_regular_index_list_becomes_strides(void **state)
{
    (void)state;
    enum { COUNT = 7 * 6 * 5 };
    int places[COUNT];
    for (int i = 0; i < COUNT; i++)
        places[i] = 3 + i % 5 + i / 5 % 6 * 20 + i / 30 * 400;
    MPI_Datatype box;
    MPI_Type_create_indexed_block(COUNT, 1, places, MPI_FLOAT, &box);
    const mg_span span = span_of(box, 1);
    assert_int_equal(strided_levels(&span), 2);
    assert_in_range(span.layout_table->bytes, 1, 256);
    MPI_Type_free(&box);
}

static void a_type_without_gaps_needs_no_shape(void **state)
{
    (void)state;
    MPI_Datatype rows;
    MPI_Type_create_subarray(2, (int[]){9, 8}, (int[]){2, 8}, (int[]){3, 0}, MPI_ORDER_C, MPI_INT,
                             &rows);
    assert_null(span_of(rows, 1).layout_table);
    assert_int_equal((uintptr_t)span_of(rows, 1).start - (uintptr_t)origin, sizeof(int) * 3 * 8);
    assert_non_null(span_of(rows, 2).layout_table);
    MPI_Type_free(&rows);
}

static void offsets_past_4_gib_are_found(void **state)
{
    (void)state;
    MPI_Datatype triples;
    MPI_Type_vector(2000000000, 3, 7, MPI_SHORT, &triples);
    const mg_span span = span_of(triples, 5);
    const mg_contig spot = mg_locate((mg_view){NULL, mg_span_layout(&span)}, span.bytes - 5);
    assert_int_equal(spot.address, 5 * (UINT64_C(14) * 1999999999 + 6) - 5);
    assert_int_equal(spot.run, 5);
    MPI_Type_free(&triples);
}

/* Addresses from 1 GiB on, in allocations of 1 MiB that lie end to end: on a GPU, on a GPU, pinned,
 * on a GPU, and pinned. It answers as the CUDA back end does. */
static int locate(mg_device *device, const void *buffer, uint64_t bytes, mg_location *location)
{
    (void)device;
    const uint64_t at = (uintptr_t)buffer - (1 << 30), which = at >> 20;
    const bool fits = (at + bytes - 1) >> 20 == which, pinned = which == 2 || which == 4;
    location->address = which > 4 ? NULL : (char *)buffer;
    location->reach = which > 4 || (pinned && !fits) ? MG_REACH_HOST
                      : pinned                       ? MG_REACH_BOTH
                                                     : MG_REACH_PEERS;
    return location->reach == MG_REACH_PEERS && !fits ? MPI_ERR_BUFFER : MPI_SUCCESS;
}

/* In KiB. Returns the reach, or -1. */
static int reach_of(int first, int length, int gap, bool derived)
{
    MPI_Datatype type;
    mg_span span;
    mg_location location;
    MPI_Type_vector(2, length << 9, (length << 9) + (gap << 10), MPI_BYTE, &type);
    assert_int_equal(mg_datatype_span(mg_pointer((1 << 30) + ((uintptr_t)first << 10)),
                                      derived ? 1 : length << 10, derived ? type : MPI_BYTE, &span),
                     MPI_SUCCESS);
    const int status =
        mg_span_locate(&(mg_device){.ops = &(mg_device_ops){.locate = locate}}, &span, &location);
    MPI_Type_free(&type);
    return status == MPI_SUCCESS ? (int)location.reach : -1;
}

static void a_derived_type_may_cross_allocations_that_touch(void **state)
{
    (void)state;
    assert_int_equal(reach_of(0, 1024, 0, true), MG_REACH_PEERS);
    assert_int_equal(reach_of(1000, 100, 0, false), -1);
    for (int gap = 0; gap < 2; gap++) {
        assert_int_equal(reach_of(1000, 100, gap, true), MG_REACH_STREAM);
        assert_int_equal(reach_of(3000, 200, gap, true), MG_REACH_STREAM);
        assert_int_equal(reach_of(5000, 200, gap, true), MG_REACH_HOST);
        assert_int_equal(reach_of(9000, 9000, gap, true), MG_REACH_HOST);
        assert_int_equal(reach_of(4000, 2000, gap, true), -1);
        assert_int_equal(reach_of(-10, 100, gap, true), -1);
    }
}

static void division_is_exact(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < 200000; i++) {
        seed = seed * UINT64_C(6364136223846793005) + 1;
        const uint64_t divisor = (seed >> (1 + i % 63)) + 1, any = seed * seed >> (1 + i / 63 % 63);
        const uint64_t number = i % 2 || any < divisor ? any : any / divisor * divisor - i / 2 % 2;
        uint64_t rest = number;
        assert_int_equal(mg_divide(&rest, mg_divisor_of(divisor)), number / divisor);
        assert_int_equal(rest, number % divisor);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest cases[] = {
        cmocka_unit_test(a_face_becomes_two_strides_and_is_cached),
        cmocka_unit_test(a_regular_index_list_becomes_strides),
        cmocka_unit_test(a_type_without_gaps_needs_no_shape),
        cmocka_unit_test(offsets_past_4_gib_are_found),
        cmocka_unit_test(a_derived_type_may_cross_allocations_that_touch),
        cmocka_unit_test(division_is_exact)};
    MPI_Init(&argc, &argv);
    cmocka_set_message_output(CM_OUTPUT_TAP);
    const int failed = cmocka_run_group_tests(cases, NULL, NULL);
    MPI_Finalize();
    return failed != 0;
}
