"""The mechanics of training. `session.train` is the way in, and `trainer.Trainer.run` is the loop."""
