cimport cython

cdef class Evaluation:
    cdef object root
    cdef dict found

cdef class Selector:
    cdef list select(self, list values, Evaluation evaluation)

cdef class Term:
    cdef evaluate(self, object current, Evaluation evaluation)

cdef class Segments(Selector):
    cdef list _selectors

    @cython.locals(selector=Selector)
    cdef list select(self, list values, Evaluation evaluation)

cdef class Several(Selector):
    cdef list _selectors

    @cython.locals(selector=Selector, found=list)
    cdef list select(self, list values, Evaluation evaluation)

cdef class Child(Selector):
    cdef object _name, _position, _field

    @cython.locals(members=dict)
    cdef of(self, object value)

cdef class Children(Selector):
    cdef Term _test

    @cython.locals(children=list, test=Term)
    cdef list select(self, list values, Evaluation evaluation)

cdef class Slice(Selector):
    cdef object _span

cdef class Descendants(Selector):
    @cython.locals(found=list, pending=list, members=dict, before=Py_ssize_t)
    cdef list select(self, list values, Evaluation evaluation)

cdef class Fixed(Term):
    cdef object _value

cdef class Singular(Term):
    cdef list _children

    @cython.locals(child=Child)
    cdef evaluate(self, object current, Evaluation evaluation)

cdef class Subquery(Term):
    cdef Selector _selector
    cdef bint _is_relative

cdef class FunctionOf(Term):
    cdef object _function
    cdef Term _first, _second

cdef class Junction(Term):
    cdef Term _left, _right
    cdef bint _needs_both

cdef class Relation(Term):
    cdef Term _left, _right
    cdef bint _if_less, _if_same, _is_negated

cdef bint _have_order(object left, object right) noexcept
