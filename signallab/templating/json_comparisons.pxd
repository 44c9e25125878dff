cdef bint _each_holds(list values, str op, str expected) except -1
