/* This compiles only if the package's declarations agree with XLA's header. */
#include "_xla_abi.h"

#include <xla/ffi/api/c_api.h>

#define SAME(ours, field, theirs, their_field)                                                     \
    static_assert(offsetof(mg_xla_##ours, field) == offsetof(XLA_FFI_##theirs, their_field))

static_assert(MG_XLA_MAJOR == XLA_FFI_API_MAJOR && MG_XLA_MINOR <= XLA_FFI_API_MINOR);
static_assert(+MG_XLA_METADATA == +XLA_FFI_Extension_Metadata);
static_assert(+MG_XLA_EXECUTE == +XLA_FFI_ExecutionStage_EXECUTE);
static_assert(+MG_XLA_FAILED_PRECONDITION == +XLA_FFI_Error_Code_FAILED_PRECONDITION);
static_assert(+MG_XLA_COMMAND_BUFFER_COMPATIBLE ==
              +XLA_FFI_HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE);
SAME(version, minor, Api_Version, minor_version);
SAME(metadata, version, Metadata, api_version);
SAME(metadata, traits, Metadata, traits);
SAME(extension, metadata, Metadata_Extension, metadata);
SAME(error_query, message, Error_Create_Args, message);
SAME(error_query, code, Error_Create_Args, errc);
SAME(stream_query, context, Stream_Get_Args, ctx);
SAME(stream_query, stream, Stream_Get_Args, stream);
SAME(api, create_error, Api, XLA_FFI_Error_Create);
SAME(api, get_stream, Api, XLA_FFI_Stream_Get);
SAME(buffer, data, Buffer, data);
SAME(array, data, Array, data);
SAME(buffers, items, Args, args);
SAME(buffers, items, Rets, rets);
SAME(attributes, items, Attrs, attrs);
SAME(frame, api, CallFrame, api);
SAME(frame, context, CallFrame, ctx);
SAME(frame, stage, CallFrame, stage);
SAME(frame, operands, CallFrame, args);
SAME(frame, results, CallFrame, rets);
SAME(frame, attributes, CallFrame, attrs);
