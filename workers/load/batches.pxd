cimport cython
from libc.stdint cimport int64_t

from signallab.templating.scope cimport Scope
from workers.engine.driver cimport Driver
from workers.engine.user cimport User

@cython.locals(scope=Scope, counter=int64_t, stride=int64_t, due=double, messages=list)
cdef list _built(Driver driver, User user, list dues, object counters, double start)
