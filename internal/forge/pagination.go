package forge

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"strconv"

	"landfall/events"
)

// maxPages bounds one listing.
const maxPages = 400

// list returns every item of a listing below the repository.
func list[T any](ctx context.Context, c *Client, path string, query url.Values) ([]T, error) {
	return listIn(ctx, c, path, query, func(page []T) ([]T, bool) { return page, true })
}

// listIn is list for pages that wrap their items. Unwrap extracts a page's items, and says whether to continue.
//
// After a full page the next one is requested even if there is no link to it, because a cached last page keeps its ETag
// when a further page is added.
func listIn[P, T any](ctx context.Context, c *Client, path string, query url.Values, unwrap func(P) ([]T, bool)) (all []T, err error) {
	query = maps.Collect(maps.All(query))
	sizeKey, size := c.dialect.pageSize()
	query.Set(sizeKey, strconv.Itoa(size))
	var previous []T
	for n := 1; n <= maxPages; n++ {
		var page P
		response, err := c.send(ctx, http.MethodGet, path+"?"+query.Encode(), nil, &page)
		if err != nil {
			return nil, err
		}
		items, more := unwrap(page)
		if n > 1 && reflect.DeepEqual(items, previous) {
			return all, nil // This endpoint ignores the page parameter.
		}
		all, previous = append(all, items...), items
		if !more || response.NextPage == 0 && response.After == "" && len(items) != size {
			return all, nil
		}
		query.Set("page", strconv.Itoa(n+1))
		query.Del("after")
		if response.After != "" {
			query.Set("after", response.After)
		}
	}
	return nil, &events.Fault{Kind: events.FaultDeclined, Message: fmt.Sprintf("%s%s has more than %d pages", c, path, maxPages)}
}
