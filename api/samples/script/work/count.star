def double(n):
    """natural
    Return twice <n>.
    """

def refused():
    """natural
    Say something that the filter refuses.
    """

print(parallel_map(double, [int(args[0])]))
print(attempt(refused).ok)
