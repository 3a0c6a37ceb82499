import trustme


def write_certificates(folder):
    """A new authority's PEM file, and one with a certificate for 127.0.0.1 and its key."""
    authority, paths = trustme.CA(), (folder / "authority.pem", folder / "certificate.pem")
    authority.cert_pem.write_to_path(paths[0])
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(paths[1])
    return paths
