"""The `tint` command. `accelerate launch -m tint train` trains on several devices."""

from tint.definition import TASK

main = TASK.main

if __name__ == "__main__":
    main()
