"""Every key. The scripts get these names as the table `K`. A name that ends in a colon takes a suffix.

A run is one hash, RUN + its key (a digest of its id), with these fields:
  run               the run's record          q<request>   a request's record
  x<execution>      an execution's record     s<digest>    the spec of a node
  i<execution>      its input                 k<execution>:<n>  its nth child
  o<execution>      its result                j<execution>:<n>  its nth journal entry
  l<execution><name>  its latest finished child of that name
  p<digest>         the request that a person answered under a `separate` value
"""

FORMAT = 1
ROOT = "root"
DEFAULT_QUEUE = "orchestrator"
INBOUND_QUEUE = "orchestrator.inbound"
INBOUND_TAKEN = INBOUND_QUEUE + ".taken"  # List on a Redis broker: start messages that are not yet recorded.
START_TASK = "orchestrator.start"
EXECUTE_TASK = "orchestrator.execute"

CONFIG = "orchestrator:config"
"""Hash: the stored format's version and what workers tell the scripts. The one key that every format shares."""

PREFIX = f"orchestrator:{FORMAT}:"

RUN = PREFIX + "run:"
LOG = PREFIX + "log:"  # + run key. Stream: messages, warnings, retries, requests and changes of status.
BACKLOG = PREFIX + "backlog:"  # + run key:queue. Sorted set: queued executions that have no message yet.
GATE = PREFIX + "gate:"  # + run key. Sorted by text: executions that wait for a place under a parent's limit.
STATE = PREFIX + "state:"  # + scope. Hash.
SESSIONS = PREFIX + "sessions"  # Hash: how many stored runs use each session.

RUNS = PREFIX + "runs:"  # + status:flow, either of which may be empty. Sorted set of run keys, in order of starting.
REQUESTS = PREFIX + "requests:"  # + all, run:KEY, flow:NAME or role:NAME. Sorted set of open requests.
ENDED = PREFIX + "ended"  # Sorted set of run keys, by time of ending.
SEQUENCE = PREFIX + "sequence"

SENT = PREFIX + "sent:"  # + queue. Sorted set: executions whose message is out, by time of sending.
OUTBOX = PREFIX + "outbox"  # List: messages that a worker has to publish to a separate broker.
TIMERS = PREFIX + "timers"  # Sorted set of "run kind id", by due time.
REAPING = PREFIX + "reaping"  # List: executions whose open children are still to be cancelled.
LEASES = PREFIX + "leases"  # Sorted set of workers, by expiry.
HELD = PREFIX + "held:"  # + worker. Hash: what each of its slots is running.
LAST_WRITE = PREFIX + "last-write:"  # + worker. Hash: the token of each slot's latest write.
WORKERS = PREFIX + "workers"  # Hash: what each worker says of itself.
FLOWS = PREFIX + "flows"  # Hash: what workers have announced of each flow.
SENSITIVE = PREFIX + "sensitive"  # Set: names of fields that are masked.

AUDIT = PREFIX + "audit"  # Stream.
AUDIT_BY_RUN = PREFIX + "audit-by-run"  # Sorted by text: "run key:entry id".
HOOKS = PREFIX + "hooks"  # Sorted set of webhook events, by time of next delivery.
PARKED = PREFIX + "parked"  # Hash: why each refused start message was parked.
PARKED_MESSAGES = PREFIX + "parked-messages"  # Hash: those messages, in base64.
TOKENS = PREFIX + "tokens"  # Hash: each token's name and roles, by its digest.
SIGN_INS = PREFIX + "sign-in:"  # + a cookie's digest. String that expires: its token's digest.
REFUSALS = PREFIX + "refusals:"  # + origin. Counter of wrong tokens, which expires.
STATS = PREFIX + "stats"  # Hash of counters: "backlog QUEUE", "retries FLOW NODE", "failures FLOW NODE".
