cimport cython

cdef class JsonPath:
    cdef readonly tuple parts
    cdef tuple _outline
    cdef object _query, _decode

    cpdef list find(self, object document)
    cpdef list find_in(self, bytes data)
    @cython.locals(values=list, onward=list)
    cdef list _along_outline(self, object decoded)
