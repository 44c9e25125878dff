cdef class JsonPath:
    cdef readonly tuple parts
    cdef object _query, _decode, _value_of

    cpdef list find(self, object document)
    cpdef list find_in(self, bytes data)
