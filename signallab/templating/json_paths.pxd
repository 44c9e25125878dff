cimport cython

from signallab.templating.json_selectors cimport Evaluation, Selector, Singular

cdef class JsonPath:
    cdef readonly tuple parts
    cdef Singular _plain
    cdef Selector _selector
    cdef list _reads
    cdef object _decode

    cpdef list find(self, object document)
    cpdef list find_in(self, bytes data)
