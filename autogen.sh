#!/bin/sh
# Makes the configure script. It needs autoconf, automake and libtool.
set -eu
cd "$(dirname "$0")"
autoreconf --install && exit
# Without libtool a broken configure is left, which a later build would take for a good one.
rm -rf configure aclocal.m4 autom4te.cache
exit 1
