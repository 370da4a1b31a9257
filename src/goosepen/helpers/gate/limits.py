"""Every bound on what a pen or a server can make the gate hold."""

CONNECTIONS = 2048  # each takes a thread and two descriptors
HEAD_BYTES = 64 * 1024  # of a request or a response; servers commonly stop at 8 to 32 KiB
HEADERS = 256
HELLO_BYTES = 32 * 1024  # a ClientHello with post-quantum keys is about 2 KiB
CHECKED_BYTES = 1024 * 1024  # of a body: the list of a push, or a batch of LFS
OPENING_SECONDS = 30.0  # for a whole request head, SOCKS greeting or TLS handshake
CONNECT_SECONDS = 30.0
HALF_CLOSED_SECONDS = 600.0  # of silence, once one side has finished
# For what is still on its way when the pen ends, or when the side that sent it resets
DRAIN_SECONDS = 120.0  # in all
STALLED_SECONDS = 10.0  # in which the reader takes none of it
IDLE_SECONDS = 1.0  # for a connection that is still being made, or has nothing waiting
ADDRESSES = 16  # tried for one name
LOOKUP_KEPT_SECONDS = 30.0
REMEMBERED = 1024  # lookups and certificates
ISSUED = 4096  # cookies and values in redirects, from hosts that have a secret
NAMES = 16384  # that have an address in the pen; the one longest unused makes room
QUESTIONS = 32  # targets that wait for the person
PAUSE_SECONDS = 0.5  # how long an unended line of a stream waits, in case it begins a secret
