"""Every key. The scripts get them as the table `K`. A name that ends in a colon takes a suffix.

A run is one hash, `run` + its key (a digest of its id), with these fields:
  run               its RunRecord             q<request>   a RequestRecord
  x<execution>      an ExecutionRecord        s<digest>    the spec of a node
  i<execution>      its input                 k<execution>:<n>  its nth child
  o<execution>      its result                j<execution>:<n>  its nth journal entry
  l<execution><name>  its latest finished child of that name
  p<digest>         the request that a person answered under a `separate` value
  L<n>              its nth labelled execution
  A                 which version of it the archive has
  u<execution>:<n>  the nth step that began below it      d<execution>  a step's input as its body got it
  f<n>              the nth undoer that failed
"""

FORMAT = 1
ROOT = "root"
UNDO_ROOT = "undo"  # The execution under which a run's undoers stand.
UNDOER_SPEC = '{"node":{"class":"orchestrator.authoring.undo:Undoer","with":{}}}'
SIGNALS_PER_KEY = 10_000
STATE_SIZE = "\tsize"
NO_ARCHIVE_YET = "?"  # `Config.archive`, until a worker has reached the archive.
ALL_RECALLED = "all"
DEFAULT_QUEUE = "orchestrator"
INBOUND_QUEUE = "orchestrator.inbound"
INBOUND_TAKEN = INBOUND_QUEUE + ".taken"  # List on a Redis broker: start messages that are not yet recorded.
START_TASK = "orchestrator.start"
SIGNAL_TASK = "orchestrator.signal"
EXECUTE_TASK = "orchestrator.execute"


class Keys:
    """All of a namespace's keys and queues have its name in braces, which puts them in one slot of a Cluster."""

    def __init__(self, namespace: str | None = None) -> None:
        home = f"orchestrator:{{{namespace}}}:" if namespace else "orchestrator:"
        p = home + "1:"  # Frozen, whatever the format becomes.
        self.broker = f"{{{namespace}}}." if namespace else ""  # In front of a queue's name, on any broker.
        self.config = home + "config"  # Hash: the Config.
        # Never written, and the one key that a script declares. So a Cluster runs no script while the slot is moving,
        # when some keys would be missing half way through it.
        self.absent = p + "absent"
        self.run = p + "run:"
        self.log = p + "log:"  # + run key. Stream: messages, warnings, retries, requests and changes of status.
        self.backlog = p + "backlog:"  # + run key:queue. Sorted set: queued executions that have no message yet.
        self.line = p + "line:"  # + queue. Sorted set: the runs that have a backlog for it, in the order of serving.
        self.gate = p + "gate:"  # + run key. Sorted by text: executions that wait for a place under a parent.
        self.state = p + "state:"  # + scope. Hash.
        self.sessions = p + "sessions"  # Hash: how many stored runs use each session.
        self.runs = p + "runs:"  # + status:flow, either of which may be empty. Sorted set of run keys, by start.
        self.requests = p + "requests:"  # + all, run:KEY, flow:NAME or role:NAME. Sorted set of open requests.
        self.ended = p + "ended"  # Sorted set of run keys, by time of ending.
        self.unarchived = p + "unarchived"  # Like `ended`, for the runs that the archive lacks. None is in both.
        self.archive = p + "archive"  # Hash: the ArchiveRecord.
        self.used = p + "used"  # Hash: for each archived run's key, a digest of its flow and input.
        self.labels = p + "labels"  # Sorted by text: see store/labels.py.
        self.label_names = p + "label-names"  # Set: the first fifty, for a search that gives only a value.
        self.discarded = p + "discarded:"  # + its order. The hash of a run that is gone, while its labels are indexed.
        self.unindexing = p + "unindexing"  # List of those: "run key, order, labelled executions left".
        self.erasing = p + "erasing"  # Set: erased runs whose audit entries, signals and parked messages remain.
        self.sequence = p + "sequence"  # Counter that orders runs and requests.
        self.sent = p + "sent:"  # + queue. Sorted set: executions whose message is out, by time of sending.
        self.outbox = p + "outbox"  # List: messages that a worker has to publish to a separate broker.
        self.timers = p + "timers"  # Sorted set of "run kind id", by due time.
        self.reaping = p + "reaping"  # List: executions whose open children are still to be cancelled.
        self.reaping_later = p + "reaping-later"  # Sorted set: those on which that failed, by time of the next try.
        self.signals = p + "signals"  # Hash, by number: an untaken signal's SignalRecord, a line break and its value.
        self.untaken = p + "untaken"  # Sorted set of their numbers, by time of sending.
        self.signal_ids = p + "signal-ids"  # Sorted set: digests of name, key and id, by time of first sending.
        self.mailbox = p + "mailbox:"  # + a digest of name and key. Sorted set: the numbers of its untaken signals.
        self.listeners = p + "listeners:"  # + the same digest. Sorted set: "run id" of its waits, oldest first.
        self.undelivered = p + "undelivered"  # Sorted set: mailboxes that may hold both, by time of the next try.
        self.waits = p + "waits:"  # + run key. Sorted set: its waits for signals, oldest first.
        self.schedules = p + "schedules"  # Hash of ScheduleRecords.
        self.schedule_inputs = p + "schedule-inputs"  # Hash.
        self.schedule_times = p + "schedule-times"  # Sorted set: those that are not paused, by next due time.
        self.leases = p + "leases"  # Sorted set of workers, by expiry.
        self.held = p + "held:"  # + worker. Hash: what each of its slots is running.
        self.last_write = p + "last-write:"  # + worker. Hash: the token of each slot's latest write.
        self.workers = p + "workers"  # Hash of WorkerRecords.
        # Hash. "sweeper" is the elected worker, until "expiry". "roster" counts changes among the workers, and the
        # census is of the one "counted". "code QUEUE" has the versions of the code that serve a queue.
        # "edition" counts changes among those, and flows that were withdrawn.
        # "buckets after" says how far the sweep has got in looking at all waiters, after a change.
        self.upkeep = p + "upkeep"
        self.limits = p + "limits"  # Hash of LimitRecords. For buckets and groups, see lua/lib/{permits,waiters}.lua.
        # Hash: "running NAME", "waiting NAME", "running BUCKET", "spent BUCKET", and "held BUCKET" until a time.
        self.limit_counts = p + "limit-counts"
        self.limit_spent = p + "limit-spent:"  # + bucket. Sorted set of "stamp cost", by time of beginning.
        self.limit_expiry = p + "limit-expiry"  # Sorted set of buckets, by when they may be forgotten.
        self.limit_waiters = p + "limit-waiters:"  # + group. Sorted set of "run execution", by rank.
        self.limit_groups = p + "limit-groups:"  # + bucket. Sorted set: the groups that it holds up, by first rank.
        self.limit_filed = p + "limit-filed"  # Hash: that bucket, for each group.
        self.limit_blocking = p + "limit-blocking"  # Sorted by text: all such buckets.
        self.limit_timers = p + "limit-timers"  # Sorted set of buckets and of "run execution", by when to look again.
        self.permits = p + "permits"  # Hash: the needs of each "run execution" that holds a permit.
        self.flows = p + "flows"  # Hash: what workers have announced of each flow.
        self.absent_flows = p + "absent-flows"  # Hash: since when no worker has had an announced flow.
        self.unwanted = p + "unwanted"  # Sorted set: scopes whose artifacts are to go, by time of the next try.
        self.sensitive = p + "sensitive"  # Set: names of fields that are masked.
        self.audit = p + "audit"  # Stream of AuditRecords, with the actions that the first release knows.
        self.audit_by_run = p + "audit-by-run"  # Sorted by text: "run key:entry id".
        self.audit_more = p + "audit-more"  # Sorted by text: every other entry, as its id and then its JSON.
        self.audit_more_by_run = p + "audit-more-by-run"  # Their index, like `audit_by_run`.
        self.receipts = p + "receipt:"  # + a receipt. String that expires: the reply to a change from outside.
        self.hooks = p + "hooks"  # Sorted set of webhook events, by time of next delivery.
        self.parked = p + "parked"  # Hash: why each refused start message was parked.
        self.parked_messages = p + "parked-messages"  # Hash: those messages, in base64.
        self.tokens = p + "tokens"  # Hash: each token's name and roles, by its digest.
        self.sign_ins = p + "sign-in:"  # + a cookie's digest. String that expires: its token's digest, or a person.
        self.sign_ins_of = p + "sign-ins-of:"  # + a name's digest. Set that expires: the keys of its single sign-ons.
        self.notified = p + "notified"  # Hash of NotifiedRecords, by the digest of an address.
        self.refusals = p + "refusals:"  # + origin. Counter of wrong tokens, which expires.
        self.stats = p + "stats"  # Hash of counters: "backlog QUEUE", "retries FLOW NODE", "failures FLOW NODE".

    def broker_queue(self, queue: str) -> str:
        """What the broker calls a record's queue. lua/lib/messages.lua has the same function."""
        return self.broker + queue
