/* What LD_PRELOAD names. It has no code and needs no library, so any loader can take it; the
 * preload library is its auxiliary filtee, which glibc loads if it can. See cmake/Loader.cmake. */
typedef int translation_unit_is_not_empty;
