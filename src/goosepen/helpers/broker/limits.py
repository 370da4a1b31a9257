"""Every bound on what a peer can make the broker hold."""

MESSAGE_BYTES = 128 << 20
VALUES = 4_000_000  # in one message; each takes up to about 100 bytes once parsed
STRINGS_OF_JSON = 8  # one within another, in an argument; each is parsed, and kept meanwhile
BATCH = 256
ID_CHARACTERS = 256  # also of a method, a tool's name and a progress token
IN_FLIGHT = 4096  # requests that wait for an answer, in each direction
ASKS = 64  # calls that wait for the person
HELD_BYTES = MESSAGE_BYTES  # of calls that wait for the person or a listing; of a batch's answers
TOOLS = 10_000
PINNED_CHARACTERS = 32 << 20  # of definitions that one session gives the journal to keep
PAGES = 1000  # of a listing that the broker makes for itself
REPORTS = 100  # of bad input from one side; after that, only at each power of two
DOUBT_SECONDS = 30.0  # for a proper answer, after a dropped line that may have been the answer
BUSY_BYTES, IDLE_SECONDS = 1 << 20, 0.2  # after so much, a pause so long gives memory back
