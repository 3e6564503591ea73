def grade(item, reply):
    return {"correct": item["answer"] in reply, "characters": len(reply)}
