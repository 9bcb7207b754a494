#include "twins.h"

twins twins_create(enum rig_memory memory, char *contents, size_t bytes)
{
    const twins self = {memory, bytes, rig_alloc(stream, memory, bytes), contents};
    copy_now(self.ours, contents, bytes);
    return self;
}

void twins_free(twins *self)
{
    rig_free(stream, self->memory, self->ours);
    free(self->theirs);
}

size_t draw_bytes(uint64_t *seed)
{
    static const size_t most[] = {0, 16, 16, 100, 100, 1000, 5000, 40 * KIB, 300 * KIB};
    if (!draw(seed, 10))
        return 8 * KIB - 16 + draw(seed, 33);
    return draw(seed, most[draw(seed, COUNT_OF(most))] + 1);
}

enum rig_memory draw_memory(uint64_t *own_seed)
{
    return draw(own_seed, 4) ? RIG_NATIVE : (enum rig_memory)draw(own_seed, last_memory() + 1);
}
