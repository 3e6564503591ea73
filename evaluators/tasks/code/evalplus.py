"""Facts about HumanEval+ and MBPP+ that their files leave out, as evalplus 0.3.1 has them."""

# The Python types of MBPP+ arguments, which JSON turned into lists and strings. One shape an argument, the
# last repeating; sandbox/jail/calls.py explains the letters.
# fmt: off
_SHAPES: dict[tuple[str, ...], tuple[int, ...]] = {
    ("t",): (2, 116, 132, 143, 222, 261, 273, 394, 399, 421, 424, 429, 470, 560, 579, 596, 616, 630, 722, 726,
             740, 744, 809),
    ("t", ""): (250, 307, 405, 446, 617, 720, 763, 808),
    ("", "t"): (106, 750),
    ("lt",): (63, 64, 70, 94, 120, 237, 272, 299, 400, 409, 417, 438, 473, 614, 780),
    ("lt", ""): (75, 413, 444, 753),
    ("tt",): (259, 278, 401, 445),
    ("t*",): (580, 615, 791),
    ("ls",): (115,),
    ("f", "c"): (124,),
    ("c",): (252,),
}
# fmt: on
SHAPES = {f"Mbpp/{number}": shapes for shapes, numbers in _SHAPES.items() for number in numbers}

# Problems with more than one right answer.
_ANY_ORDER = "set(got) == set(want)"
_ANY_MATCH = "(got if isinstance(got, bool) else got is not None) == (want is not None)"
ACCEPT = {
    **{f"Mbpp/{number}": _ANY_ORDER for number in (2, 7, 111, 140, 232, 579, 769)},
    **{f"Mbpp/{number}": _ANY_MATCH for number in (737, 787, 794)},
    # Any root of the polynomial.
    "HumanEval/32": "abs(sum([c * math.pow(got, i) for i, c in enumerate(args[0])])) <= tolerance",
    # The shorter number may be padded with zeros.
    "Mbpp/558": "got == want or got == sum(abs(int(a) - int(b)) for a, b in "
    "zip(*(str(n).zfill(max(len(str(m)) for m in args)) for n in args)))",
    # The height may be the pyramid's own, not that of its side.
    "Mbpp/581": "same(got, want) or "
    "got == round(args[0] ** 2 + 2 * args[0] * math.sqrt((args[0] / 2) ** 2 + args[1] ** 2))",
}
