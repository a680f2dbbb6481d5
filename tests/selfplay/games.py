from watchman_guard.training.selfplay.colour_and_fruit import ColourAndFruit


class FreeWriting(ColourAndFruit):
    def moves(self, seed, history):
        return ()


class ForkingMenu(ColourAndFruit):
    def moves(self, seed, history):
        return ["Say red", "Say red dog", "Say kiwi", "Echo kiwi"]
