cimport cython

from signallab.templating.scope cimport Scope
from signallab.templating.template cimport Template
from workers.emulators.rule cimport Rule
from workers.protocols.http.emulator.requests cimport view

cdef class _Responder:
    cdef readonly RouteRule rule
    cdef readonly object fixed
    cdef readonly tuple parts
    cdef object _number, _response, _fault, _effects, _stream, _head
    cdef tuple _bytes, _whole
    cdef Template _text
    cdef list _headers
    cdef dict _typed_heads
    cdef bint _is_delayed, _is_transformed

    @cython.locals(is_plain=bint)
    cpdef reply(self, Scope scope)
    cdef bint _transforms(self, head) except -1
    cdef _typed(self, head, kind)
    @cython.locals(body=bytes)
    cdef tuple _render_whole(self, head, Scope scope)

cdef class RouteRule(Rule):
    cdef readonly object matcher, fixed
    cdef object _order, _per
    cdef list _responders, _weights
    cdef _Responder _only

    @cython.locals(responder=_Responder)
    cpdef answer(self, request, dict params)
