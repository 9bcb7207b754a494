#include "util/roster.h"

#include "util/error.h"

static uint64_t key_of(int peer, int tag)
{
    return (uint64_t)((uint32_t)peer + 2) << 32 | (uint32_t)tag;
}

int mg_roster_add(mg_roster *roster, mg_listing *listing)
{
    const uint64_t key = key_of(listing->peer, listing->tag);
    mg_value *oldest = mg_map_find(&roster->oldest, key);
    if (!oldest) {
        MG_TRY(mg_map_add(&roster->oldest, key, (mg_value){.pointer = listing}));
        listing->older = listing->younger = listing;
        return MPI_SUCCESS;
    }
    mg_listing *first = oldest->pointer, *before = first->older;
    if (listing->age < first->age)
        oldest->pointer = listing;
    else
        while (before->age > listing->age)
            before = before->older;
    listing->older = before;
    listing->younger = before->younger;
    before->younger = listing->younger->older = listing;
    return MPI_SUCCESS;
}

void mg_roster_remove(mg_roster *roster, mg_listing *listing)
{
    if (!listing->older)
        return;
    const uint64_t key = key_of(listing->peer, listing->tag);
    mg_value *oldest = mg_map_find(&roster->oldest, key);
    if (listing->younger == listing)
        mg_map_remove(&roster->oldest, key);
    else if (oldest->pointer == listing)
        oldest->pointer = listing->younger;
    listing->older->younger = listing->younger;
    listing->younger->older = listing->older;
    listing->older = listing->younger = NULL;
}

mg_listing *mg_roster_first(const mg_roster *roster, int peer, int tag)
{
    const mg_value *oldest = mg_map_find(&roster->oldest, key_of(peer, tag));
    return oldest ? oldest->pointer : NULL;
}

mg_listing *mg_roster_next(const mg_listing *listing)
{
    return listing->younger->age > listing->age ? listing->younger : NULL;
}

void mg_roster_destroy(mg_roster *roster)
{
    mg_map_destroy(&roster->oldest);
}
