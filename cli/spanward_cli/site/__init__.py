"""`spanward init`: a site's config, and the credentials and broker configs that follow from it."""

from spanward_cli.site.writing import write_site

__all__ = ["write_site"]
