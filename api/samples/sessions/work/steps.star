def double(n):
    twice = 0
    """natural
    Set <:twice> to twice <n>.
    """
    return twice

def refused():
    """natural
    Say something that the filter refuses.
    """

first = double(int(args[0]))
handled = attempt(refused).error.type
tools.write(path = "steps.txt", content = "stored")
print(first, handled)
