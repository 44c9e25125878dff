cimport cython

from signallab.runtime cimport octets

cdef list _STATIC
cdef bytes _STATES, _FLAGS, _SYMBOLS
cdef int HUFFMAN_COMPLETE, HUFFMAN_EMIT_SYMBOL, HUFFMAN_FAIL, ENTRY_OVERHEAD, USUAL_TABLE, MAX_HEAD
cdef int _PLACES, _LONGEST_KEPT

@cython.final
cdef class HpackDecoder:
    cdef list _table
    cdef Py_ssize_t _used, _size, _at
    cdef bytes _block
    cdef list _coded, _decoded

    @cython.locals(fields=list, field=tuple, size=Py_ssize_t, first=int, index=Py_ssize_t, place=Py_ssize_t)
    cpdef list decode(self, bytes block)
    cdef tuple _entry(self, Py_ssize_t index)
    cdef _resize(self, Py_ssize_t size)
    @cython.locals(value=Py_ssize_t, shift=int, byte=int)
    cdef Py_ssize_t _integer(self, int most) except -1
    cdef int _byte(self) except -1
    @cython.locals(block=bytes, first=Py_ssize_t, size=Py_ssize_t, start=Py_ssize_t, coded=bytes, text=bytes)
    cdef bytes _text(self, Py_ssize_t place)

@cython.locals(name=bytes, value=bytes)
cdef Py_ssize_t _size_of(tuple field) except -1
@cython.locals(text=bytearray, size=Py_ssize_t, state=int, flags=int, at=Py_ssize_t, index=Py_ssize_t)
cdef bytes _huffman_decoded(bytes data)
