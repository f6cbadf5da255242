from tint.data import write_demo_data

EXACT = []


def tiny_run(folder):
    write_demo_data(folder)
    return ["--data", folder]


def tiny_inputs(folder):
    return folder / "val" / "warm"
