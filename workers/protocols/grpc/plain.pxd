cimport cython

cdef class PlainReader:
    cdef dict _fields

    @cython.locals(fields=dict, found=dict)
    cpdef dict arguments(self, dict value, object message)
    cdef _plain(self, given, json_type, inner)
