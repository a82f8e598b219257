package skill

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/skill/internal/remote"
)

// A Service is a server of the ksadk skill service protocol, in its plain mode.
type Service struct {
	URL string
	// Token and AccountID go to the service alone: not with a download, nor to a skill.
	Token, AccountID string
	// Spaces are listed in order. With none, and Public unset, all that the token can see are.
	Spaces []string
	// Public adds the skills that the service offers to everyone, after those of Spaces.
	Public bool
}

// Skills lists the service's active skills. None is downloaded until it is used.
func (s Service) Skills(ctx context.Context, cache Cache) Set {
	service := remote.Service{URL: s.URL, Token: s.Token, AccountID: s.AccountID, Client: cache.Client}
	address, spaces := remote.Shown(s.URL), s.Spaces
	var sets []Set
	if len(spaces) == 0 && !s.Public {
		var err error
		spaces, err = service.Spaces(ctx)
		sets = append(sets, listed(address, nil, err, cache))
	}
	for i, space := range spaces {
		if !slices.Contains(spaces[:i], space) {
			refs, err := service.Skills(ctx, space)
			sets = append(sets, listed(address+"#"+clip.Line(space, maxName), refs, err, cache))
		}
	}
	if s.Public {
		refs, err := service.Public(ctx)
		sets = append(sets, listed(address+"#public", refs, err, cache))
	}
	return Join(sets...)
}

// Index lists the skills that a site publishes under /.well-known/agent-skills.
// The address is the site's, or the index's own. None is downloaded until it is used.
func Index(ctx context.Context, address string, cache Cache) Set {
	refs, err := remote.Index(ctx, cache.Client, address)
	return Join(listed(remote.Shown(address), refs, err, cache))
}

func listed(address string, refs []remote.Ref, listErr error, cache Cache) (set Set) {
	if listErr != nil {
		set.fail(address, listErr)
	}
	for _, ref := range refs {
		s := &Skill{
			Name: ref.Name, Description: strings.Join(strings.Fields(ref.Description), " "), Path: address,
			Version: clip.Line(ref.Version, maxName), ID: clip.Line(ref.ID, maxName), VersionID: clip.Line(ref.VersionID, maxName),
			Aliases: ref.Aliases, Tags: ref.Tags, Examples: ref.Examples,
			pkg: &packaged{cache: cache, download: ref.Download},
		}
		err := checkName(s.Name)
		if err == nil && ref.Hash != "" {
			s.Hash, err = parseHash(ref.Hash)
		} else if err == nil && cache.RequireHash {
			err = errors.New("it is listed without a hash, and one is required")
		}
		if err != nil {
			set.fail(address, fmt.Errorf("skill %q: %w", clip.Chars(s.Name, 80), err))
		} else {
			set.skills = append(set.skills, s)
		}
	}
	return set
}
