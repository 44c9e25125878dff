cimport cython

from signallab.templating.json_paths cimport JsonPath
from workers.engine.answers cimport Answer, whole_body

cdef object _LEAST, _MOST

cdef class JsonFinder:
    cdef JsonPath _steady

    cpdef bint is_plain(self, str expr) except -1
    @cython.locals(path=JsonPath)
    cpdef list find(self, Answer response, str expr, bint needs_all)
    cdef JsonPath _path(self, str expr)

cpdef keepable(object value)
cdef bint _is_portable(object value, int depth) except -1
