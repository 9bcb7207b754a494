#include "core/types/layout.h"

#include <stdlib.h>

#include "util/error.h"

int mg_layout_create(mg_forms *forms, mg_layout **layout)
{
    MG_TRY(forms->status);
    mg_layout *self = calloc(1, sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    self->words = forms->words;
    self->bytes = forms->count * sizeof(uint64_t);
    self->holders = self->watchers = 1;
    forms->words = NULL;
    *layout = self;
    return MPI_SUCCESS;
}

mg_layout *mg_layout_hold(mg_layout *layout)
{
    if (layout)
        layout->holders++;
    return layout;
}

void mg_layout_drop(mg_layout *layout)
{
    if (layout && --layout->holders == 0)
        mg_layout_unwatch(layout);
}

void mg_layout_watch(mg_layout *layout)
{
    layout->watchers++;
}

void mg_layout_unwatch(mg_layout *layout)
{
    if (--layout->watchers)
        return;
    free(layout->words);
    free(layout);
}
