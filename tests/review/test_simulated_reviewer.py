"""The simulated reviewer of `benchmarks/proofreading.py`."""

import ctc_tool
from benchmarks.simulated_reviewer import SimulatedReviewer
from ctc_tool.core.editable_lineage import EditableLineage
from ctc_tool.pipeline.edit.session import EditSession
from tests.support.edits import DISTANT, LOWER, UPPER, create_scene, describe_result, get_point


def test_reviewer_corrects_only_errors_within_view(directory):
    session, truth = EditSession(ctc_tool.load(directory)), create_scene(UPPER, LOWER, DISTANT)
    reviewer = SimulatedReviewer(session, EditableLineage(truth))
    reviewer.answer_item(session.lineage.find_node(get_point(UPPER, 1)))
    assert reviewer.correction_count == 0
    reviewer.answer_item(session.queue.list_items()[0].node)
    assert reviewer.correction_count == 1
    assert describe_result(session.result) == describe_result(truth)
