#!/bin/sh
# Makes the configure script. It needs autoconf, automake and libtool.
set -eu
cd "$(dirname "$0")"
exec autoreconf --install
