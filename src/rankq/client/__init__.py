"""What an app imports."""

from rankq.client.experimenting import ExperimentCalls
from rankq.client.recommending import ListCalls
from rankq.client.recording import RecordCalls
from rankq.client.searching import SearchCalls


class Client(ListCalls, SearchCalls, RecordCalls, ExperimentCalls):
    """One `Client` may be shared by all of an app's threads."""
