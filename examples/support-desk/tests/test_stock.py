from b4c.testing import script


def test_the_model_can_correct_a_wrong_item(agent_harness):
    model = (
        script()
        .user("Do you have kettles?")
        .calls_tool("check_stock", {"item": "kettle"})
        .calls_tool("check_stock", {"item": "teapot"})
        .replies("No, but we have teapots.")
    )
    chat = agent_harness("/support", principal="ann")
    wrong, right = chat.run("Do you have kettles?", model).tool_results

    assert wrong.is_error and "'teapot', 'apron' or 'lamp'" in wrong.content
    assert right.content == "We have 4 in stock."
