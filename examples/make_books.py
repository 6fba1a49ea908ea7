"""Writes made-up tables of books: `books.csv`, the next two months', and `new_books.csv`, which has no labels."""

import csv
import random

GENRES = {
    "Fiction/Crime": "detective murder alibi witness",
    "Fiction/Fantasy": "dragon wizard quest kingdom",
    "Science/Biology": "cell species evolution gene",
    "Science/Physics": "quantum energy particle gravity",
    "History": "empire war century revolution",
}
FILLER = ["a", "the", "story", "new", "great", "short", "guide", "of"]


def book(number):
    genres = random.sample(list(GENRES), random.choice([1, 1, 2]))
    words = [random.choice(GENRES[genre].split()) for genre in genres * 2] + random.sample(FILLER, 3)
    pages = round(random.gauss(450 if "Fiction/Fantasy" in genres else 280, 50))
    cover = random.choice(["hard", "soft", ""])
    return [f"B{number:04}", " ".join(random.sample(words, len(words))), pages, cover, "|".join(genres)]


random.seed(0)
rows = [["id", "blurb", "pages", "cover", "genres"], *map(book, range(605))]
with open("books.csv", "w", newline="") as file:
    csv.writer(file).writerows(rows[:601])
with open("new_books.csv", "w", newline="") as file:
    csv.writer(file).writerows(row[:-1] for row in [rows[0], *rows[601:]])
for name, first in ("february.csv", 605), ("march.csv", 805):
    with open(name, "w", newline="") as file:
        csv.writer(file).writerows([rows[0], *map(book, range(first, first + 200))])
with open("renaming.csv", "w") as file:
    file.write("old,new\nScience/Biology,Science/Life\nHistory,Humanities/History\n")
