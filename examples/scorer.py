def grade(item, reply):
    return {"correct": item["answer"] in reply, "brief": len(reply) <= 20}
