cimport cython

cdef Py_ssize_t _MAX_SEGMENTS, _MAX_BUFFER

@cython.locals(buffers=list, sizes=list, ends=list, first=bytes, end=Py_ssize_t)
cdef tuple _runs(list datagrams, Py_ssize_t start, Py_ssize_t most, Py_ssize_t largest)
@cython.locals(limit=Py_ssize_t, end=Py_ssize_t, datagram=bytes)
cdef Py_ssize_t _end_of_run(list datagrams, Py_ssize_t start, Py_ssize_t size) except -1
