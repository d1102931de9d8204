"""The read-only web page of `abreast ui`. It is rendered here, and a small script fetches it again."""
