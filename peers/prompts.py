"""What quantized.py asks of the models."""

QUESTIONS = [
    "Write a short story about a lighthouse keeper.",
    "Why is the sky blue?",
    "Suggest a weekend in Lisbon.",
    "How do vaccines work?",
    "Give me advice for a job interview.",
    "Describe the fall of Rome.",
    "What makes a poem good?",
    "Explain inflation to a child.",
]

LIBRARY = """The town library opens from nine to six on weekdays, and from ten to two on Saturdays. Members may borrow up
to twelve books for three weeks, and may renew each loan twice unless another member has reserved the book. A late book
costs twenty cents a day, up to five dollars. A lost book must be paid for at its full price, plus a fee of three
dollars. To join, bring a photo ID and a recent bill with your address to the front desk.""".replace("\n", " ")

PUMP = """Before you clean the pump, switch it off, unplug it and close both valves. Unscrew the lid of the filter by
hand, lift out the basket, and rinse it under cold water. Check the rubber seal for cracks, and replace it if you find
any. Fill the housing with water before you start the pump again, since running it dry will damage the impeller. If the
pump hums but does not turn, a stone has probably jammed it.""".replace("\n", " ")

DOCUMENTS = [
    f"{text}\n\n{question}"
    for text, question in [
        (LIBRARY, "What are the rules for borrowing, and what happens if a book is late or lost?"),
        (LIBRARY, "Summarize this text."),
        (PUMP, "List the steps for cleaning the pump."),
        (PUMP, "What can damage the pump, and how do I avoid that?"),
    ]
]

PYTHON = """def count_words(path):
    counts = {}
    with open(path) as f:
        for line in f:
            for word in line.split():
                counts[word] = counts.get(word, 0) + 1
    return sorted(counts.items(), key=lambda item: item[1])"""

JAVASCRIPT = """function total(items) {
  var sum = 0;
  for (var i = 0; i < items.length; i++) {
    if (items[i].inStock) {
      sum += items[i].price * items[i].quantity;
    }
  }
  return sum;
}"""

CODE = [
    f"```\n{code}\n```\n\n{change}"
    for code, change in [
        (PYTHON, "Make this ignore case, and put the most common word first."),
        (PYTHON, "Add type annotations to this function."),
        (JAVASCRIPT, "Replace var with let or const."),
        (JAVASCRIPT, "Add a parameter for a discount to this function."),
    ]
]
