cimport cython

from workers.engine.answers cimport Answer, BodySink
from workers.engine.driver cimport Driver
from workers.engine.user cimport Outgoing, User
from workers.protocols.http.answers cimport HttpAnswer, PlainBody
from workers.protocols.http.plan cimport RequestPlan
from workers.protocols.http.requests cimport Header, Prepared, redirected

cdef Py_ssize_t _SLACK, _SAMPLE_LIMIT

cdef class HttpDriver(Driver):
    cdef RequestPlan _plan
    cdef Prepared _steady
    cdef object _render_way, _stream, _stream_limits, _traceparents
    cdef Py_ssize_t _body_limit
    cdef dict _endpoints
    cdef bytes _run_cookie
    cdef bint _way_varies, _follows_redirects, _keeps_cookies, _is_once, _has_warned, _may_name_host

    @cython.locals(request=Prepared)
    cpdef Outgoing build(self, User user)
    @cython.locals(sent=Prepared, http=HttpAnswer, following=Outgoing)
    cpdef Outgoing follow(self, User user, Outgoing request, Answer answer)
    @cython.locals(cookie=bytes, signature=bytes, headers=list)
    cpdef Outgoing signed(self, object endpoint, Prepared request, User user)
    @cython.locals(locations=list, onward=Prepared)
    cdef Outgoing _redirect(self, User user, Prepared sent, Answer answer)
