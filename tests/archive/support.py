LATE = "2030-01-01"


def capture(name, text, crawl_date="2026-01-05", **more):
    url = name if "://" in name else f"https://news.example/{name}"
    return {"url": url, "title": "", "text": text, "crawl_date": crawl_date, **more}


def found(archive, query, as_of=LATE, **options):
    return [hit.url.rpartition("/")[2] for hit in archive.search(query, as_of=as_of, **options).hits]


def bulk(count=3000):
    """Enough text for a long write."""
    return (capture(f"bulk{number}", f"filler {number} " * 150) for number in range(count))
